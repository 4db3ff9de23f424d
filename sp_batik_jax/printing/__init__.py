"""A piece of cloth: where everything lies on it, and its pixels, films and vector files."""
