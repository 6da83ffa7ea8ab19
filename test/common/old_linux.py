"""A wheel on a real glibc 2.28. Another processor's programs run under QEMU."""

import dataclasses
import os
import platform
import subprocess
from pathlib import Path

CONDA_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}


def run(*command, **options):
    return subprocess.check_output(command, text=True, **options)


@dataclasses.dataclass(frozen=True)
class OldLinux:
    """conda-forge's Python runs on old systems, and its sysroot has the glibc."""

    folder: Path
    arch: str
    compiler: tuple = ("cc",)
    emulator: tuple = ()
    variables: dict = dataclasses.field(default_factory=dict)

    @property
    def conda(self):
        return self.folder / "conda"

    @property
    def glibc(self):
        return self.conda / f"{self.arch}-conda-linux-gnu" / "sysroot"

    @property
    def prefix(self):
        return self.folder / "site" / "normc"

    def install(self, uv, wheel, version):
        subdir = CONDA_PLATFORMS[self.arch]
        packages = [f"python={version}", f"sysroot_{subdir}=2.28", "libstdcxx", "libgomp"]
        if self.arch != platform.machine():
            packages += [f"libgcc-devel_{subdir}=14", "--no-pyc"]
        create = ["micromamba", "create", "--quiet", "--yes", "-c", "conda-forge"]
        variables = os.environ | {"CONDA_OVERRIDE_GLIBC": "2.28"}
        run(*create, "--platform", subdir, "-p", self.conda, *packages, env=variables)
        target = [f"--python-platform={self.arch}-manylinux_2_28", f"--python-version={version}"]
        site = self.prefix.parent
        run(uv, "pip", "install", "--quiet", *target, "--target", site, wheel, "ml_dtypes")

    def run(self, *command, fails=False, **variables):
        """Returns the standard output, or the standard error of a program that must fail."""
        loader = [self.glibc / "lib64" / "ld-2.28.so", "--inhibit-cache", "--library-path"]
        own = {"PYTHONPATH": str(self.prefix.parent), "OMP_NUM_THREADS": "2"}
        own["NORMC_CACHE_DIR"] = os.environ["NORMC_CACHE_DIR"]
        process = subprocess.run(
            [*self.emulator, *loader, f"{self.glibc}/lib64:{self.conda}/lib", *command],
            cwd=self.folder,
            env=own | self.variables | variables,
            capture_output=True,
            text=True,
            check=False,
        )
        assert process.returncode == int(fails), process.stderr
        assert fails or "warning" not in process.stderr.lower(), process.stderr
        return process.stderr if fails else process.stdout

    def python(self, *arguments, **options):
        return self.run(self.conda / "bin" / "python", *arguments, **options)

    def normc(self, *arguments, **options):
        return self.run(self.prefix / "bin" / "normc", *arguments, **options)

    def build(self, *sources, library):
        """Compiles a C program against the old glibc, and returns its path."""
        program, start = self.folder / Path(sources[0]).stem, self.glibc / "usr" / "lib64"
        flags = [f"--sysroot={self.glibc}", f"-B{start}", f"-L{start}", f"-L{self.conda}/lib"]
        flags += [f"--gcc-install-dir={gcc}" for gcc in self.conda.glob("lib/gcc/*/*")]
        flags += [f"-I{self.prefix}/include", f"-I{self.folder}", f"-L{self.prefix}/lib"]
        link = [f"-l{library}", f"-Wl,-rpath,{self.prefix}/lib", "-o", program]
        run(*self.compiler, *flags, *sources, *link, cwd=self.folder)
        return program
