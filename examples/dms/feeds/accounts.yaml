description: A table that AWS DMS replicates as CSV
source: {format: dms}
columns: # DMS writes no header, so these give the names and their order
  account_id: bigint
  plan: string
  seats: int
key: account_id
history: true
