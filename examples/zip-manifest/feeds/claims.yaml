source:
  path: landing/insurer
  member: claims.csv
  manifest: manifest.csv
rules: |
  Rules = [
    CustomSql "select count(*) - (select max(records) from manifest where file = 'claims.csv') from primary" = 0
  ]
