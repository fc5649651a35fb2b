description: Insurance policies, the newest row for each
load: upsert
key: policy_id
order_by: updated_at
