"""What people do to a project apart from loading: set up, check, draft, query and maintain."""
