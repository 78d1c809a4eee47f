"""How fast is each kernel against problem size?"""
