"""Reading workbooks: xlsx, xls and ods."""
