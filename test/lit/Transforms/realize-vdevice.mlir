// RUN: relax-opt %s -relax-realize-vdevice | sed -E -f %S/Inputs/short-types.sed | filecheck %s
// RUN: relax-opt %s -relax-realize-vdevice -o %t && relax-opt %t -relax-realize-vdevice | diff %t -

#cpu = #relax.vdevice<cpu:0>
#cuda = #relax.vdevice<cuda:0>
!t = !relax.tensor<[4], f32>
!cpu = !relax.tensor<[4], f32, #cpu>
!cuda = !relax.tensor<[4], f32, #cuda>
module attributes {relax.vdevices = [#cpu, #cuda]} {
  // CHECK: @both_ways(%x: cpu, %y: cpu, %z: cpu) -> cpu
  // CHECK-NEXT: relax.add %x, %y : cpu
  relax.func @both_ways(%x: !t, %y: !t, %z: !t) -> !t {
    %h = relax.hint_on_device %x {device = #cpu} : !t
    %sum = relax.add %h, %y : !t
    %product = relax.multiply %sum, %z : !t
    relax.return %product : !t
  }

  // CHECK: @boundary(%x: cpu, %y: cpu, %z: cuda) -> cuda
  // CHECK-NEXT: %a = relax.add %x, %y : cpu
  // CHECK-NEXT: %b = relax.to_vdevice %a
  // CHECK-NEXT: %c = relax.add %b, %b : cuda
  // CHECK-NEXT: relax.multiply %c, %z : cuda
  relax.func @boundary(%x: !t, %y: !t, %z: !t) -> !t {
    %hy = relax.hint_on_device %y {device = #cpu} : !t
    %a = relax.add %x, %hy : !t
    %b = relax.hint_on_device %a {device = #cuda} : !t
    %c = relax.add %b, %b : !t
    %hz = relax.hint_on_device %z {device = #cuda} : !t
    %d = relax.multiply %c, %hz : !t
    relax.return %d : !t
  }

  // CHECK: @from_the_result(%x: cuda, %y: cuda, %z: cuda, %unused: anywhere)
  relax.func @from_the_result(%x: !t, %y: !t, %z: !t, %unused: !t) -> tuple<!cuda, !cuda> {
    %sum = relax.add %x, %y : !t
    %pair = relax.tuple %sum, %z : !t, !t -> tuple<!t, !t>
    relax.return %pair : tuple<!t, !t>
  }

  // CHECK-LABEL: @constant
  // CHECK-NEXT: %c = relax.constant {{.*}} -> cpu
  // CHECK-NEXT: %[[OTHER:.*]] = relax.constant {{.*}} -> cuda
  // CHECK-NEXT: relax.add %x, %c : cpu
  // CHECK-NEXT: relax.add %y, %[[OTHER]] : cuda
  relax.func @constant(%x: !cpu, %y: !cuda) -> !t {
    %c = relax.constant dense<1.0> : tensor<4xf32> -> !t
    %a = relax.add %x, %c : !cpu, !t -> !t
    %b = relax.add %y, %c : !cuda, !t -> !t
    relax.return %b : !t
  }

  // CHECK: @first_hint(%x: cuda) -> tuple<cuda, cpu>
  // CHECK-NEXT: %b = relax.to_vdevice %x
  // CHECK-NEXT: relax.tuple %x, %b
  relax.func @first_hint(%x: !t) -> tuple<!t, !t> {
    %a = relax.hint_on_device %x {device = #cuda} : !t
    %b = relax.hint_on_device %x {device = #cpu} : !t
    %pair = relax.tuple %a, %b : !t, !t -> tuple<!t, !t>
    relax.return %pair : tuple<!t, !t>
  }

  // CHECK: @hint_on_one_use(%p: cpu, %x: cpu, %y: cuda)
  // CHECK-NEXT: %h = relax.to_vdevice %p
  // CHECK-NOT: to_vdevice
  relax.func @hint_on_one_use(%p: !t, %x: !cpu, %y: !cuda) -> !t {
    %h = relax.hint_on_device %p {device = #cuda} : !t
    %a = relax.add %h, %y : !t, !cuda -> !t
    %b = relax.add %p, %x : !t, !cpu -> !t
    relax.return %b : !t
  }

  // CHECK: private @shared(%a: cpu) -> cpu
  // CHECK: private @shared_1(%a: cuda) -> cuda
  relax.func private @shared(%a: !t) -> !t {
    %b = relax.exp %a : !t
    relax.return %b : !t
  }

  // CHECK: @two_callers(%x: cpu, %y: cuda, %go: !relax.tensor<[], i1>) -> cuda
  // CHECK-NEXT: relax.call @shared(%x)
  // CHECK: relax.call @shared_1(%v)
  relax.func @two_callers(%x: !cpu, %y: !t, %go: !relax.tensor<[], i1>) -> !cuda {
    %a = relax.call @shared(%x) : (!cpu) -> !t
    %b = relax.loop while %go : !relax.tensor<[], i1> carry(%v = %y : !t) {
      %next = relax.call @shared(%v) : (!t) -> !t
      relax.yield %go, %next : !relax.tensor<[], i1>, !t
    }
    relax.return %b : !t
  }
}
