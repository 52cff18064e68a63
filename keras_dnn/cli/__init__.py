"""The `keras-dnn` command. Each subcommand parses its flags, calls the library and prints the result."""


def main() -> None:
    """Run the command. Every import is inside the `try`, so that an early Ctrl-C is quiet too."""
    try:
        from keras_dnn.cli.process import run_command

        run_command()
    except KeyboardInterrupt:
        raise SystemExit(130) from None
