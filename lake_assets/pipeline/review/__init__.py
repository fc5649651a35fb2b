"""What people see and decide: status, approvals, rebuilds and recovery."""
