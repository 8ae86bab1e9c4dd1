// RUN: relax-opt %s -split-input-file -verify-diagnostics -relax-realize-vdevice=explain=true

#cpu = #relax.vdevice<cpu:0>
#cuda = #relax.vdevice<cuda:0>
!t = !relax.tensor<[4], f32>
!cpu = !relax.tensor<[4], f32, #cpu>
!cuda = !relax.tensor<[4], f32, #cuda>
module attributes {relax.vdevices = [#cpu, #cuda]} {
  // expected-note @+1 {{this annotation says cpu:0}}
  relax.func @annotations(%x: !cpu,
                          // expected-note @+1 {{this annotation says cuda:0}}
                          %y: !cuda) -> !t {
    // expected-error @+1 {{device conflict: add needs one device for a value on cpu:0 and one on cuda:0}}
    %sum = relax.add %x, %y : !cpu, !cuda -> !t
    relax.return %sum : !t
  }
}

// -----
#cpu = #relax.vdevice<cpu:0>
#cuda = #relax.vdevice<cuda:0>
!t = !relax.tensor<[4], f32>
!cpu = !relax.tensor<[4], f32, #cpu>
!cuda = !relax.tensor<[4], f32, #cuda>
module attributes {relax.vdevices = [#cpu, #cuda]} {
  // expected-note @+2 {{this annotation says cpu:0}}
  // expected-note @+1 {{this annotation says cuda:0}}
  relax.func @uses(%p: !t, %x: !cpu, %y: !cuda) -> !t {
    // expected-note @+1 {{cpu:0 comes through this add}}
    %a = relax.add %p, %x : !t, !cpu -> !t
    // expected-error @+1 {{device conflict}}
    %b = relax.add %p, %y : !t, !cuda -> !t
    relax.return %b : !t
  }
}

// -----
#cpu = #relax.vdevice<cpu:0>
#cuda = #relax.vdevice<cuda:0>
!t = !relax.tensor<[4], f32>
!cpu = !relax.tensor<[4], f32, #cpu>
!cuda = !relax.tensor<[4], f32, #cuda>
module attributes {relax.vdevices = [#cpu, #cuda]} {
  // expected-error @+1 {{device conflict: this puts a value on cuda:0, but it is on cpu:0}}
  relax.func @result(%x: !t) -> !cuda {
    // expected-note @+1 {{this hint puts its result on cpu:0}}
    %h = relax.hint_on_device %x {device = #cpu} : !t
    // expected-note @+1 {{cpu:0 comes through this return}}
    relax.return %h : !t
  }
}

// -----
#cpu = #relax.vdevice<cpu:0>
#cuda = #relax.vdevice<cuda:0>
!t = !relax.tensor<[4], f32>
!cpu = !relax.tensor<[4], f32, #cpu>
!cuda = !relax.tensor<[4], f32, #cuda>
// expected-note @+1 {{the module lists cpu:0, cuda:0}}
module attributes {relax.vdevices = [#cpu, #cuda]} {
  relax.func @unknown(%x: !t) -> !t {
    // expected-error @+1 {{unknown device metal:0}}
    %h = relax.hint_on_device %x {device = #relax.vdevice<metal:0>} : !t
    relax.return %h : !t
  }
}

// -----
#cpu = #relax.vdevice<cpu:0>
#cuda = #relax.vdevice<cuda:0>
!t = !relax.tensor<[4], f32>
!cpu = !relax.tensor<[4], f32, #cpu>
!cuda = !relax.tensor<[4], f32, #cuda>
module attributes {relax.vdevices = [#cpu, #cuda]} {
  // expected-remark @+1 {{'x' is on cuda:0}}
  relax.func @explained(%x: !t) -> !t {
    // expected-note @+3 {{this is the first hint on it, and nothing else places it; it asks for cuda:0}}
    // expected-remark @+2 {{'h' is on cuda:0}}
    // expected-note @+1 {{this hint puts its result on cuda:0}}
    %h = relax.hint_on_device %x {device = #cuda} : !t
    relax.return %h : !t
  }
}
