"""What does the network make of a whole collection?"""
