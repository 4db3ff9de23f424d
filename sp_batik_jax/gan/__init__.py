"""The paper as code. It knows no config, file, thread or print.

Read it in this order: layers, generator, attention, discriminator, augment, losses, spe, state, step. `spectral` and
`randomness` serve those. `exact`, `inks` and `projected` are our own additions, and nothing else here depends on them.
"""
