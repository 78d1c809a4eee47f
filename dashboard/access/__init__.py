"""Who may use the dashboard: the account that started it, and whoever has its token."""
