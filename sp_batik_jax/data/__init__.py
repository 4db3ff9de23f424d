"""Image sets: loading, inspecting and preparing them."""
