"""What should I change in my program, and what does that save?"""
