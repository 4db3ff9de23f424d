"""The paper as code. It knows no config, file, thread or print.

Read it in this order: layers, generator, attention, discriminator, augment, losses, spe, state, step. `spectral` and
`randomness` serve those. `floor` is our guard for SPE. `exact`, `inks` and `projected` are our own models, and nothing
else here depends on them.
"""
