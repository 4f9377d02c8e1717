"""The fade model, the state model, their networks, and the loop that trains them. All of it works on arrays."""
