source:
  path: landing/insurer
  member: payments.csv
  manifest: manifest.csv
rules: |
  Rules = [
    CustomSql "select count(*) - (select max(records) from manifest where file = 'payments.csv') from primary" = 0
  ]
