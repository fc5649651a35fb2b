from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="lake-assets",
    version="0.1.0",
    description="The front door of a data lake: files in, checked and masked tables out, once.",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    packages=find_packages(include=["lake_assets", "lake_assets.*"]),
    package_data={"": ["*.lark", "*.html", "py.typed"]},
    install_requires=[
        "backports.zstd>=1; python_version < '3.14'",
        "boto3>=1.36",
        "click>=8.2",
        "cramjam>=2.9",  # Avro's snappy codec
        "cronsim>=2.6",
        "dagster>=1.13",
        "dagster-aws>=0.29",  # for the S3Resource that users hand in
        "dagster-webserver>=1.13",
        "deltalake>=1.8",
        "duckdb>=2.0",
        "fastavro>=1.12",
        "fastexcel>=0.22",
        "filelock>=3.16",
        "jinja2>=3.1",
        "lark>=1.2",
        "msgspec>=0.19",
        "numpy>=2",
        "polars>=2.2",
        "pyarrow>=27",
        "pydantic>=2.10",
        "python-dotenv>=1",
        "pyyaml>=6",
        "regex>=2024.11",
        "rich>=14",
        "sqlglot>=30.22,<31",
    ],
    extras_require={
        "snowflake": ["dagster-snowflake>=0.29"],
        "spark": ["dagster-pyspark>=0.29", "pyspark>=4", "pandas>=2.2"],
        "dev": [
            "fakesnow",
            "import-linter",
            "jsonschema",
            "moto[server]",
            "mypy",
            "pandas",
            "playwright",
            "pytest",
            "pytest-xdist",
            "ruff",
            "types-PyYAML",
            "xlsxwriter",
        ],
    },
    entry_points={
        "console_scripts": ["lake = lake_assets.__main__:run"],
        "dagster_dg_cli.registry_modules": ["lake_assets = lake_assets"],
    },
)
