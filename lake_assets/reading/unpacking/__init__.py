"""From a delivered file to the files inside its containers."""
