"""The `lake` process."""

import gc
import os

# Imports make some hundred thousand objects that live to the end. Looking through them for garbage,
# again and again and once more at exit, takes a quarter of a short command's time.
YOUNG_OBJECTS = 200_000
# Each block needs the memory that the last one freed, so Polars should not hand it back at once.
POLARS_ALLOCATOR = "dirty_decay_ms:5000,muzzy_decay_ms:0"
# glibc keeps freed buffers up to the largest that it has seen freed, in place of mapping each anew.
LARGEST_REUSED_BUFFER = 31 << 20


def run() -> None:
    gc.set_threshold(YOUNG_OBJECTS)
    os.environ.setdefault("_RJEM_MALLOC_CONF", POLARS_ALLOCATOR)
    bytes(LARGEST_REUSED_BUFFER)
    from lake_assets.cli import main

    try:
        main(prog_name="lake")
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
