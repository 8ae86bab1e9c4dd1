# Shows each tensor of four floats as the kind of its device.
s/!relax\.tensor<\[4\], f32, #relax\.vdevice<([a-z]+):0>>/\1/g
s/!relax\.tensor<\[4\], f32>/anywhere/g
