source:
  sheet: "2024-*"
columns:
  paid_on: {type: date, format: yyyyMMdd, null_values: ["00000000"]}
  amount: {type: "decimal(9,2)", strip: "£"}
