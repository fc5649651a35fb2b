source: {path: landing/shop, records: data.orders}
load: upsert
key: [order_id]
mask: {customer.email: domain, lines: drop}
