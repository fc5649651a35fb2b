source:
  path: landing/insurer
  member: policies.csv
  manifest: manifest.csv
rules: |
  Rules = [
    CustomSql "select count(*) - (select max(records) from manifest where file = 'policies.csv') from primary" = 0
  ]
