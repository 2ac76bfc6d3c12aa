"""The traits and CPU flags that libvirt hosts report, for three processors."""

from typing import NamedTuple

_COMPUTE_TRAITS = """
    ACCELERATORS ADDRESS_SPACE_EMULATED ADDRESS_SPACE_PASSTHROUGH DEVICE_TAGGING
    GRAPHICS_MODEL_BOCHS GRAPHICS_MODEL_CIRRUS GRAPHICS_MODEL_NONE GRAPHICS_MODEL_VGA
    GRAPHICS_MODEL_VIRTIO IMAGE_TYPE_AMI IMAGE_TYPE_ISO IMAGE_TYPE_QCOW2 IMAGE_TYPE_RAW
    NET_ATTACH_INTERFACE NET_ATTACH_INTERFACE_WITH_TAG NET_VIF_MODEL_E1000
    NET_VIF_MODEL_E1000E NET_VIF_MODEL_RTL8139 NET_VIF_MODEL_VIRTIO
    NET_VIF_MODEL_VMXNET3 NET_VIRTIO_PACKED NODE RESCUE_BFV SECURITY_UEFI_SECURE_BOOT
    SOCKET_PCI_NUMA_AFFINITY STORAGE_BUS_IDE STORAGE_BUS_SATA STORAGE_BUS_SCSI
    STORAGE_BUS_USB STORAGE_BUS_VIRTIO TRUSTED_CERTS VIOMMU_MODEL_AUTO
    VIOMMU_MODEL_VIRTIO VOLUME_ATTACH_WITH_TAG VOLUME_EXTEND VOLUME_MULTI_ATTACH
"""
_X86_TRAITS = "ABM AESNI AVX AVX2 BMI BMI2 CLMUL F16C FMA3 SSE2 SSE41 SSE42 SSSE3"
_OTHER_TRAITS = "OWNER_NOVA HW_ARCH_X86_64 HW_CPU_HYPERTHREADING"
_FLAGS = """
    3dnowprefetch abm adx aes apic arat avx avx2 bmi1 bmi2 clflush cmov cx16 cx8 de erms
    f16c fma fpu fsgsbase fxsr ht invpcid invtsc lahf_lm lm mca mce mmx monitor movbe
    msr mtrr nx osxsave pae pat pcid pclmuldq pdpe1gb pge pni popcnt pse pse36 rdrand
    rdseed rdtscp sep smap smep spec-ctrl ssbd sse sse2 sse4.1 sse4.2 ssse3 stibp
    syscall tsc vme x2apic xsave xsaveopt
"""
_INTEL_FLAGS = """
    acpi dca ds ds_cpl dtes64 est intel-pt md-clear pbe pdcm smx ss tm tm2 tsc-deadline
    tsc_adjust vmx vmx-activity-hlt vmx-apicv-register vmx-apicv-vid vmx-apicv-x2apic
    vmx-apicv-xapic vmx-cr3-load-noexit vmx-cr3-store-noexit vmx-desc-exit
    vmx-entry-ia32e-mode vmx-entry-load-efer vmx-entry-load-pat vmx-ept vmx-ept-1gb
    vmx-ept-2mb vmx-eptad vmx-exit-ack-intr vmx-exit-load-efer vmx-exit-save-efer
    vmx-flexpriority vmx-hlt-exit vmx-invept vmx-invvpid vmx-io-bitmap vmx-msr-bitmap
    vmx-posted-intr vmx-preemption-timer vmx-shadow-vmcs vmx-unrestricted-guest vmx-vpid
    xtpr
"""
_AVX512_FLAGS = """
    avx512-vpopcntdq avx512bitalg avx512bw avx512cd avx512dq avx512f avx512ifma
    avx512vbmi avx512vbmi2 avx512vl avx512vnni clflushopt clwb fsrm gfni la57 pku rdpid
    sha-ni umip vaes vpclmulqdq wbnoinvd xgetbv1 xsavec xsaves
"""
_AMD_FLAGS = """
    amd-psfd amd-ssbd amd-stibp avic clzero cmp_legacy cr8legacy decodeassists extapic
    flushbyasid fxsr_opt ibpb ibrs ibs lbrv misalignsse mmxext npt nrip-save osvw
    pause-filter perfctr_core perfctr_nb pfthreshold skinit sse4a svm svm-lock tce
    topoext tsc-scale v-vmsave-vmload vgif vmcb-clean wdt xsaveerptr
"""


class Processor(NamedTuple):
    vendor: str
    name: str
    flags: tuple[str, ...]
    traits: tuple[str, ...]


def _processor(vendor: str, name: str, flags: str, x86_traits: str) -> Processor:
    traits = (
        *(f"COMPUTE_{each}" for each in _COMPUTE_TRAITS.split()),
        *(f"HW_CPU_X86_{each}" for each in f"{_X86_TRAITS} {x86_traits}".split()),
        *_OTHER_TRAITS.split(),
    )
    return Processor(vendor, name, tuple((_FLAGS + flags).split()), traits)


BROADWELL = _processor(
    "Intel",
    "Broadwell-IBRS",
    _INTEL_FLAGS,
    "INTEL_MD_CLEAR INTEL_PCID INTEL_SPEC_CTRL INTEL_SSBD INTEL_VMX MMX SSE TSX",
)
ICELAKE = _processor(
    "Intel",
    "Icelake-Server",
    _INTEL_FLAGS + _AVX512_FLAGS,
    "AVX512BW AVX512CD AVX512DQ AVX512F AVX512VL AVX512VNNI INTEL_VMX SHA",
)
GENOA = _processor(
    "AMD",
    "EPYC-Genoa",
    _AMD_FLAGS + _AVX512_FLAGS,
    "AMD_IBPB AMD_SEV AMD_SSBD AMD_SVM AVX512F AVX512VL SHA SSE4A",
)
