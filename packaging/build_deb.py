"""Build Debian packages that hold fieldfix and all its Python libraries.

It needs dpkg-deb and a package index, and runs no code of the target's architecture.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parent
MACHINES = {"arm64": "aarch64", "amd64": "x86_64"}
RELEASES = {"12": ("3.11", 36), "13": ("3.13", 41)}  # Python, and the minor version of glibc
LAUNCHER = "#!/usr/lib/fieldfix/bin/python -I\nfrom fieldfix.cli import main\n\nmain()\n"


class Package:
    def __init__(self, name: str, scratch: Path, architecture: str, release: str) -> None:
        self.name, self.architecture, self.release = name, architecture, release
        self.python, self.glibc = RELEASES[release]
        self.root = scratch / f"{name}-{architecture}"
        self.libraries = self.root / f"usr/lib/fieldfix/lib/python{self.python}/site-packages"

    def install(self, requirement: str) -> None:
        tags = ["2014", *(f"_2_{minor}" for minor in range(17, self.glibc + 1))]
        platforms = [f"--platform=manylinux{tag}_{MACHINES[self.architecture]}" for tag in tags]
        pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", "install"]
        options = ["--only-binary=:all:", "--no-compile", f"--python-version={self.python}"]
        run(*pip, *options, *platforms, f"--target={self.libraries}", requirement)
        # Scripts and direct_url.json name paths on this machine; test suites are only weight.
        for pattern in "bin", "*/direct_url.json", "*/**/tests":
            for path in list(self.libraries.glob(pattern)):
                remove(path)

    def add(self, path: str, content: str | Path, mode: int = 0o644) -> None:
        target = self.root / path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(content.read_text() if isinstance(content, Path) else content)
        target.chmod(mode)

    def build(self, version: str, depends: list[str], description: str, output: Path) -> None:
        files = [path for path in self.root.rglob("*") if not path.is_symlink()]
        control = {
            "Package": self.name,
            "Version": version,
            "Architecture": self.architecture,
            "Section": "science",
            "Priority": "optional",
            "Maintainer": "The fieldfix project",
            "Installed-Size": sum(path.stat().st_size for path in files) // 1024,
            "Depends": ", ".join(depends),
            "Description": description,
        }
        self.add("DEBIAN/control", "".join(f"{key}: {text}\n" for key, text in control.items()))
        run("chmod", "-R", "u+rwX,go=rX", self.root)
        deb = output / f"{self.name}_{version}_{self.architecture}.deb"
        run("dpkg-deb", "--root-owner-group", "-Zzstd", "-z9", "--build", self.root, deb)


def build_gateway(package: Package, wheel: Path, version: str, output: Path) -> None:
    package.install(str(wheel))
    # A virtual environment, so that child processes find the same libraries.
    package.add(
        "usr/lib/fieldfix/pyvenv.cfg", "home = /usr/bin\ninclude-system-site-packages = false\n"
    )
    python = package.root / "usr/lib/fieldfix/bin/python"
    python.parent.mkdir()
    python.symlink_to(f"/usr/bin/python{package.python}")
    package.add("usr/bin/fieldfix", LAUNCHER, 0o755)
    package.add("usr/share/fieldfix/site.toml", HERE / "site.toml")
    units = "lib" if package.release == "12" else "usr/lib"
    package.add(f"{units}/systemd/system/fieldfix.service", HERE / "fieldfix.service")
    package.add("DEBIAN/triggers", HERE / "debian/triggers")
    for script in "postinst", "prerm", "postrm":
        package.add(f"DEBIAN/{script}", HERE / "debian" / script, 0o755)
    depends = [f"python{package.python}", f"libc6 (>= 2.{package.glibc})", "libstdc++6", "passwd"]
    description = "gateway that locates sensor nodes and maps what they measure"
    package.build(version, depends, description, output)


def build_desktop(
    package: Package, gateway: Package, wheel: Path, version: str, output: Path
) -> None:
    package.install(f"{wheel}[gui,netcdf]")
    for path in gateway.libraries.iterdir():
        remove(package.libraries / path.name)
    package.add("usr/share/applications/fieldfix.desktop", HERE / "fieldfix.desktop")
    package.add("usr/share/icons/hicolor/scalable/apps/fieldfix.svg", PROJECT / "gui/fieldfix.svg")
    package.add("DEBIAN/prerm", HERE / "debian/desktop.prerm", 0o755)
    qt = (HERE / "qt-libraries.txt").read_text().split()[1::2]
    depends = [f"fieldfix (= {version})", *qt, "fonts-dejavu-core"]
    package.build(version, depends, "desktop app and NetCDF support for fieldfix", output)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=MACHINES, action="append", help="default: both")
    parser.add_argument("--debian", choices=RELEASES, default="12", help="the target's release")
    parser.add_argument("--desktop", action="store_true", help="build fieldfix-desktop too")
    parser.add_argument("--revision", type=int, default=1)
    parser.add_argument("--output", type=Path, default=PROJECT / "dist")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        # This makes the wheel from the sdist, so nothing stale leaks in from build/.
        run(sys.executable, "-m", "build", "--quiet", "--outdir", scratch, PROJECT)
        (wheel,) = scratch.glob("*.whl")
        version = f"{wheel.name.split('-')[1]}-{arguments.revision}~deb{arguments.debian}"
        for architecture in arguments.arch or MACHINES:
            gateway = Package("fieldfix", scratch, architecture, arguments.debian)
            build_gateway(gateway, wheel, version, arguments.output)
            if arguments.desktop:
                desktop = Package("fieldfix-desktop", scratch, architecture, arguments.debian)
                build_desktop(desktop, gateway, wheel, version, arguments.output)


if __name__ == "__main__":
    main()
