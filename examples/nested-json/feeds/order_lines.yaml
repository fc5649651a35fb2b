source: {path: landing/shop, records: data.orders.lines, carry: [order_id]}
load: upsert
key: [order_id, sku]
columns: {price: "decimal(9,2)"}
