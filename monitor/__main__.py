"""Entry point of `python -m monitor`."""

if __name__ == "__main__":
    from monitor.cli import main

    main()
