description: Payments. Bad rows are set aside; a file that is mostly bad is held.
columns:
  amount: decimal(12,2)
rules: |
  Rules = [
    IsPrimaryKey "payment_id",
    ColumnValues "amount" > 0,
    ColumnValues "currency" in ["EUR", "USD"]
  ]
on_failure: quarantine
quarantine_limit: 0.5
