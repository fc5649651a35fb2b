"""The `lake` process."""

from lake_assets.tuning import tuned


def run() -> None:
    with tuned():
        from lake_assets.cli import main

        main(prog_name="lake")


if __name__ == "__main__":
    run()
