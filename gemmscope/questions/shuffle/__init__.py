"""Can an MMA move data between lanes faster than shfl.sync?"""
