"""Which of these runs is slower?"""
