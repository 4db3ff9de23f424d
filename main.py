"""The command line: `python main.py --help`."""

from sp_batik_jax.cli import main

if __name__ == "__main__":
    main()
