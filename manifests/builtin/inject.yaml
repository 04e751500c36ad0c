# What `pack inject` starts from. The image and the flags supply the rest.
version: 1
contents: []
