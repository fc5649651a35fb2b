"""The `lake` process."""

import gc

# Imports make some hundred thousand objects that live to the end. Looking through them for garbage,
# again and again and once more at exit, takes a quarter of a short command's time.
YOUNG_OBJECTS = 200_000


def run() -> None:
    gc.set_threshold(YOUNG_OBJECTS)
    from lake_assets.cli import main

    try:
        main(prog_name="lake")
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
