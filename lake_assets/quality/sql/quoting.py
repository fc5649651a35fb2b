"""Quoting for Spark SQL, apart from the modules that are slow to import."""


def quote_name(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
