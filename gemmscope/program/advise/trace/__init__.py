"""A trace as a question: it is shown with the advice that needs no measurement."""
