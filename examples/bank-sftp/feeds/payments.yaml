source:
  fetch:
    url: ${BANK_URL}
    private_key_path: keys/ssh
    known_hosts: keys/known_hosts
  decrypt: {key_path: keys/ours.asc, signed_by: keys/bank.asc}
  pattern: PAY_*.pgp
  format: fixed
  header_record:
    match: ^H
    columns: {bank: 2-9, sent_on: {at: 10-17, format: yyyyMMdd}}
  trailer:
    match: ^T
    columns: {records: 2-7, total: {at: 8-21, scale: 2}}
columns:
  payment_id: {type: int, at: 2-7}
  account: {type: string, at: 8-23}
  payee: {type: string, at: 24-43}
  amount: {type: "decimal(12,2)", at: 44-55, scale: 2}
  settled_on: {type: date, at: 56-63, format: yyyyMMdd, null_values: "00000000"}
  direction: {type: string, at: 64}
mask: {account: last4}
rules: |
  Rules = [
    CustomSql "select count(*) - (select max(records) from trailer) from primary" = 0,
    AggregateMatch "sum(amount)" "sum(trailer.total)" = 1,
    CustomSql "select count(*) from header where bank = 'TESTBANK'" = 1
  ]
