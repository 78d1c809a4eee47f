"""What every answer is shown with: the chart frame, summaries, tables and their markup."""
