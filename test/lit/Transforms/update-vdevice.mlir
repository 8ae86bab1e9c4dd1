// RUN: relax-opt %s -relax-update-vdevice="index=1 device=metal:2" | filecheck %s
// RUN: relax-opt %s -relax-update-vdevice="index=1 device=cpu" | filecheck %s --check-prefix=MERGED
// RUN: not relax-opt %s -relax-update-vdevice="index=2 device=cpu" 2>&1 | filecheck %s --check-prefix=MISSING

// CHECK: relax.vdevices = [#relax.vdevice<cpu:0>, #relax.vdevice<metal:2>]
// CHECK-NOT: cuda
// CHECK: relax.to_vdevice %x {device = #relax.vdevice<metal:2>} : {{.*}}cpu:0>> -> {{.*}}metal:2>>
// MERGED: relax.vdevices = [#relax.vdevice<cpu:0>]
// MISSING: error: UpdateVDevice: there is no device at position 2; the module lists 2
#cpu = #relax.vdevice<cpu:0>
#cuda = #relax.vdevice<cuda:0>
!t = !relax.tensor<[4], f32>
!cpu = !relax.tensor<[4], f32, #cpu>
!cuda = !relax.tensor<[4], f32, #cuda>
module attributes {relax.vdevices = [#cpu, #cuda]} {
  relax.func @main(%x: !cpu) -> !cuda {
    %y = relax.to_vdevice %x {device = #cuda} : !cpu -> !cuda
    relax.return %y : !cuda
  }
}
