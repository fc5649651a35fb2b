description: Invoices. The clear values stay in the raw files.
columns:
  amount: decimal(12,2)
mask: {ssn: redact, phone: last4, email: domain}
