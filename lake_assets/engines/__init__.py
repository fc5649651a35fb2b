"""Where the heavy work runs. Engines differ in where they call the shared code, not in the code."""
