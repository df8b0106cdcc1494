"""What a study and an evaluation share: scores with intervals, and their tables, figures and pages."""
