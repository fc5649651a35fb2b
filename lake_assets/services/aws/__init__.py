"""What the AWS forms of the services share."""
