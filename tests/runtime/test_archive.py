"""Finding a pack's manifest: in each kind of archive and in folders, in bounded memory."""

import bz2
import gzip
import json
import lzma
import random
import struct
import tarfile
import zipfile
import zlib

import pytest

import tessgen as tg
from support import manifests
from support.commands import python, tessgen
from support.manifests import archived, written
from support.memory import MIB, at_most
from tessgen.reading import project
from tessgen.reading.packs.boundary import Options, plan_boundary
from tessrun.files import archive, limits
from tessrun.files import manifest as manifest_module

TEXT = json.dumps(manifests.detector(), indent=1).encode()
MEMBERS = {"net/model.elf": bytes(5000), "__MACOSX/net/._net_mpk.json": b"junk", "net/a/b/net_mpk.json": TEXT}
ZIP_METHODS = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA


def planned(manifest):
    return plan_boundary(manifest_module.parse(json.dumps(manifest)), Options())


def zipped(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as file:
        for name, data in members.items():
            file.writestr(name, data)
    return path


def packed(path, kind, members=MEMBERS):
    return zipped(path, members) if kind == "zip" else archived(path, members, f"w:{kind}")


def with_entry_field(path, offset, layout, value):
    """Change a field of the last entry in a zip's directory."""
    data = bytearray(path.read_bytes())
    struct.pack_into(layout, data, data.rindex(b"PK\1\2") + offset, value)
    path.write_bytes(data)
    return path


def refused(path, message):
    with pytest.raises(tg.AdmissionError, match=message):
        archive.manifest_text(path)


def test_archive_folder_and_manifest_are_the_same_pack(tmp_path):
    members = {
        "model.elf": bytes(5000),
        "._net_mpk.json": b"junk",
        "../sub/net_mpk.json": TEXT,
        "etc.json": b"{}",
    }
    (tmp_path / "net_mpk" / "etc").mkdir(parents=True)
    (tmp_path / "net_mpk" / "etc" / "net_mpk.json").write_bytes(TEXT)
    (tmp_path / "net.txt").write_bytes(b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n"))
    paths = [archived(tmp_path / "net_mpk.tar.gz", members), archived(tmp_path / "net.tar", members, "w")]
    before = sorted(tmp_path.parent.rglob("net_mpk.json"))
    for path in (*paths, tmp_path / "net_mpk", tmp_path / "net.txt"):
        read = project.read(path)
        assert (read.name, (read.requests, read.pack)) == ("net", planned(manifests.detector()))
    assert sorted(tmp_path.parent.rglob("net_mpk.json")) == before


def test_archives_that_are_refused(tmp_path):
    good = archived(
        tmp_path / "good.tar.gz", {"a_mpk.json": TEXT, "model.elf": bytes(range(256)) * 999}
    ).read_bytes()
    (tmp_path / "cut.tar.gz").write_bytes(good[:-30])
    (tmp_path / "sum.tar.gz").write_bytes(good[:-8] + bytes(4) + good[-4:])
    (tmp_path / "empty").mkdir()
    link = tarfile.TarInfo("a_mpk.json")
    link.type, link.linkname = tarfile.SYMTYPE, str(written(tmp_path, manifests.detector()))
    with tarfile.open(tmp_path / "link.tar.gz", "w:gz") as tar:
        tar.addfile(link)
    cases = {
        archived(tmp_path / "none.tar.gz", {"a.json": TEXT}): "no manifest",
        archived(
            tmp_path / "two.tar.gz", {"a_mpk.json": TEXT, "b_mpk.json": TEXT}
        ): "'a_mpk.json' and 'b_mpk.json'",
        archived(tmp_path / "big.tar.gz", {"a_mpk.json": bytes(17 << 20)}): "larger than 16 MiB",
        tmp_path / "cut.tar.gz": "not a whole tar archive",
        tmp_path / "sum.tar.gz": "CRC",
        tmp_path / "link.tar.gz": "no manifest",
        tmp_path / "empty": "no manifest",
        tmp_path / "absent.tar.gz": "No such file",
    }
    for path, message in cases.items():
        with pytest.raises(tg.AdmissionError, match=f"{path.name}: .*{message}"):
            tg.load_pack(path)


@pytest.mark.slow
def test_a_gigabyte_archive_is_read_in_little_memory(tmp_path):
    path, binary = tmp_path / "big_mpk.tar.gz", tarfile.TarInfo("model.elf")
    binary.size = 1 << 30
    with tarfile.open(path, "w:gz", compresslevel=0) as tar, open("/dev/zero", "rb") as zeros:  # noqa: PTH123
        tar.addfile(binary, zeros)
        tar.add(written(tmp_path, manifests.detector()), "big_mpk.json")
    code = """
import pathlib, re, sys
from tessgen.reading import project
assert project.read(pathlib.Path(sys.argv[1])).plans
print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""
    kibibytes = int(python(code, path).stdout)
    path.unlink()
    assert kibibytes < 100_000


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *(("net_mpk.zip", "zip"), ("net.ZIP", "zip"), ("net.tar.gz", "zip"), ("net", "zip")),
        *(("net_mpk.tar.xz", "xz"), ("net.TXZ", "xz"), ("net.toml", "xz")),
        *(("net_mpk.Tar.Bz2", "bz2"), ("net.tbz2", "bz2"), ("net.tbz", "bz2"), ("net.zip", "gz")),
    ],
)
def test_an_archive_is_known_by_its_contents(tmp_path, name, kind):
    read = project.read(packed(tmp_path / name, kind))
    assert (read.name, (read.requests, read.pack)) == ("net", planned(manifests.detector()))


@pytest.mark.slow
def test_build_load_pack_and_check_take_each_kind(tmp_path):
    paths = [packed(tmp_path / f"net_mpk.{kind}", kind) for kind in ("zip", "xz", "bz2")]
    assert all(map(tg.load_pack(paths[1], "portable").check, paths))
    assert tessgen("build", paths[0], "-o", tmp_path, "--target", "portable") == 0
    assert (tmp_path / "net" / "__init__.py").exists()


@pytest.mark.parametrize("method", ZIP_METHODS)
def test_a_zip_from_windows_in_each_method(tmp_path, method):
    path = zipped(tmp_path / "net.zip", {"net\\._mpk.json": b"", "net\\MPK.JSON": TEXT}, method)
    assert archive.manifest_text(path) == TEXT.decode()


@pytest.mark.parametrize(("module", "padding"), [(lzma, bytes(8)), (bz2, b"")])
def test_streams_may_follow_one_another(tmp_path, module, padding):
    tar = packed(tmp_path / "net", "").read_bytes()
    (tmp_path / "net").write_bytes(
        b"".join(module.compress(part) + padding for part in (tar[:999], tar[999:]))
    )
    assert archive.manifest_text(tmp_path / "net") == TEXT.decode()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "an empty file"),
        (b"\n<!DOCTYPE html>\n<html>Sign in</html>", "a web page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"Not Found", "begins b'Not Found'"),
        (b"\x28\xb5\x2f\xfd\x04", "Pass a zip, a tar"),
    ],
    ids=range(5),
)
def test_a_file_that_is_no_archive_is_told_so(tmp_path, data, message):
    for name in ("net.tar.gz", "net.ZIP", "net.tar.xz", "net.tar.zst"):
        (tmp_path / name).write_bytes(data)
        for read in (project.read, archive.manifest_text):
            with pytest.raises(tg.AdmissionError, match=f"it is no archive.*{message}"):
                read(tmp_path / name)


@pytest.mark.parametrize("kind", ["zip", "xz", "bz2"])
def test_damage_gives_the_manifest_or_our_own_error(tmp_path, kind):
    path, rng = packed(tmp_path / f"net.{kind}", kind), random.Random(0)
    good = path.read_bytes()
    for length in (12, len(good) // 2, len(good) - 1):
        path.write_bytes(good[:length])
        refused(path, "not a whole (tar|zip) archive: .+ Download or pack it again")
    for place in rng.sample(range(len(good)), 150):
        path.write_bytes(good[:place] + bytes([good[place] ^ 1 << rng.randrange(8)]) + good[place + 1 :])
        try:
            assert archive.manifest_text(path) == TEXT.decode()
        except tg.AdmissionError as error:
            assert "UTF-8" not in str(error) and "Check the path" not in str(error)


def test_zips_that_are_refused(tmp_path, monkeypatch):
    path = tmp_path / "net.zip"
    refused(with_entry_field(zipped(path, MEMBERS), 8, "<H", 1), "'net/a/b/net_mpk.json' is encrypted")
    refused(with_entry_field(zipped(path, MEMBERS), 10, "<H", 9), "method 9, which this Python cannot read")
    refused(with_entry_field(zipped(path, MEMBERS), 38, "<I", 0o120777 << 16), "no manifest")
    refused(zipped(path, {}), "no manifest")
    refused(zipped(path, MEMBERS | {"mpk.json": TEXT}), "several manifests")
    monkeypatch.setattr(limits, "ARCHIVE_MEMBERS", 2)
    refused(zipped(path, MEMBERS), "more than 2 files")


def test_a_python_without_lzma_and_bz2_reads_the_others(tmp_path):
    paths = [packed(tmp_path / kind, kind) for kind in ("gz", "zip", "xz", "bz2")]
    code = """
import pathlib, sys
for name in ("bz2", "lzma", "_bz2", "_lzma"):
    sys.modules[name] = None
sys.modules.pop("zipfile", None)
from tessrun.files import archive
for path in sys.argv[1:]:
    try:
        print(len(archive.manifest_text(pathlib.Path(path))))
    except ValueError as error:
        print(error)
"""
    lines = python(code, *paths, zipped(tmp_path / "l.zip", MEMBERS, zipfile.ZIP_LZMA)).stdout.splitlines()
    assert lines[:2] == [str(len(TEXT))] * 2
    assert ["this Python cannot read" in line for line in lines[2:]] == [True] * 3


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_names_take_little_memory(tmp_path, form):
    def with_names(count, length):
        headers = (tarfile.TarInfo(f"{number}{'a' * length}").tobuf(form) for number in range(count))
        tail = packed(tmp_path / "net", "").read_bytes()
        (tmp_path / "net").write_bytes(gzip.compress(b"".join(headers) + tail, 1))
        return tmp_path / "net"

    path = with_names(1, 6 * MIB)
    with at_most(4 * MIB):
        refused(path, "with the name, is larger than 16 KiB")
    path = with_names(600, 12_000)
    with at_most(4 * MIB):
        assert archive.manifest_text(path) == TEXT.decode()


def test_a_chain_of_headers_counts_as_one(tmp_path):
    long_name = tarfile.TarInfo("a" * 4000).tobuf(tarfile.GNU_FORMAT)[:-512]
    (tmp_path / "net").write_bytes(long_name * 5 + packed(tmp_path / "net", "").read_bytes())
    refused(tmp_path / "net", "larger than 16 KiB")


def test_a_zip_directory_takes_little_memory(tmp_path):
    path = zipped(tmp_path / "net.zip", {f"{number}{'a' * 60_000}": b"" for number in range(200)})
    with at_most(6 * MIB):
        refused(path, "list of files is larger than 4 MiB")


def test_an_xz_dictionary_is_limited(tmp_path):
    path = packed(tmp_path / "net.tar.xz", "xz")
    data = bytearray(path.read_bytes())

    def with_dictionary(power):
        data[16] = 2 * (power - 12)  # in the first block's header, which ends in its sum
        data[20:24] = struct.pack("<I", zlib.crc32(data[12:20]))
        path.write_bytes(data)
        return path

    assert archive.manifest_text(with_dictionary(27)) == TEXT.decode()
    with at_most(4 * MIB):
        refused(with_dictionary(30), "xz dictionary is larger than 128 MiB")


@pytest.mark.parametrize("method", ZIP_METHODS[1:])
@pytest.mark.slow
def test_a_zip_bomb_takes_little_memory_whatever_size_it_states(tmp_path, method):
    path = zipped(tmp_path / "net.zip", {"net_mpk.json": bytes(300 * MIB)}, method)
    with at_most(6 * MIB):
        refused(path, "larger than 16 MiB")
    with at_most(128 * MIB):  # one block of bzip2 can be 45 MiB
        refused(with_entry_field(path, 24, "<I", 1000), "CRC")


def manifest_at(folder, name, data=TEXT):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(data)
    return folder / name


def test_a_folder_is_searched_to_any_depth_within_a_limit(tmp_path, monkeypatch):
    manifest_at(tmp_path, "a/" * 20 + "net_mpk.json")
    (tmp_path / "a" / "a" / "loop").symlink_to(tmp_path)
    assert archive.manifest_text(tmp_path) == TEXT.decode()
    manifest_at(tmp_path, "b/b/other_mpk.json", b"{}")
    refused(tmp_path, "several manifests")
    monkeypatch.setattr(limits, "ARCHIVE_MEMBERS", 10)
    refused(tmp_path, "more than 10 files")


def test_a_manifest_near_the_top_ends_the_search(tmp_path, monkeypatch):
    manifest_at(tmp_path, "pack/old/copy/net_mpk.json", b"{}")
    (tmp_path / "pack" / "link").symlink_to(manifest_at(tmp_path, "elsewhere/net_mpk.json").parent)
    monkeypatch.setattr(limits, "ARCHIVE_MEMBERS", 1)
    assert archive.manifest_text(tmp_path / "pack") == TEXT.decode()


@pytest.mark.parametrize("name", ["a/b/c/net_mpk.json", "NET_MPK.JSON"])
def test_no_command_writes_over_the_manifest_of_a_folder(tmp_path, name, capsys):
    path = manifest_at(tmp_path, name)
    assert tessgen("explain", tmp_path, "--html", path) == 1
    assert "never replaced" in capsys.readouterr().err and path.read_bytes() == TEXT


NEWER = json.dumps(manifests.detector(2)).encode()


@pytest.mark.parametrize("manifest", ["net_mpk.json", "unpacked/net_mpk.json", "a/b/c/net_mpk.json"])
@pytest.mark.parametrize("name", ["net_mpk.tar.gz", "renamed.tgz"])
def test_a_manifest_and_an_archive_in_one_folder_must_agree(tmp_path, manifest, name):
    manifest_at(tmp_path, manifest)
    archived(tmp_path / "pictures.tar.gz", {"a.png": b""})
    archived(tmp_path / name, {"net_mpk.json": json.dumps(json.loads(TEXT)).encode()})
    assert archive.manifest_text(tmp_path) == TEXT.decode()
    archived(tmp_path / name, {"net_mpk.json": NEWER})
    refused(tmp_path, f"'{manifest}' and '{name}', whose manifests differ")
    (tmp_path / manifest).unlink()
    assert archive.manifest_text(tmp_path) == NEWER.decode()


def test_build_load_pack_and_check_refuse_a_folder_of_two_packs(tmp_path):
    pack = tg.load_pack(manifest_at(tmp_path, "net_mpk.json"), "portable")
    path = archived(tmp_path / "net_mpk.tar.gz", {"net_mpk.json": NEWER})
    assert tessgen("build", tmp_path, "-o", tmp_path / "out", "--sources-only") == 1
    for call in (pack.check, tg.load_pack):
        with pytest.raises(tg.AdmissionError, match="differ"):
            call(tmp_path)
    path.write_bytes(path.read_bytes()[:-20])
    refused(tmp_path, "net_mpk.tar.gz: it is not a whole tar.* Or pass 'net_mpk.json' itself")


@pytest.mark.parametrize("method", ZIP_METHODS)
@pytest.mark.parametrize("kind", ["gz", "xz", "bz2", ""])
def test_a_zip_around_the_archive_is_read(tmp_path, method, kind):
    inner = packed(tmp_path / "inner", kind).read_bytes()
    members = {"README": b"", "__MACOSX/._net_mpk.tar.gz": b"", f"net/net_mpk.tar.{kind or 'gz'}": inner}
    assert archive.manifest_text(zipped(tmp_path / "net.zip", members, method)) == TEXT.decode()
    refused(zipped(tmp_path / "net.zip", members | {"net_mpk.json": NEWER}, method), "differ")
    refused(zipped(tmp_path / "net.zip", members | {"other_mpk.tar.gz": inner}, method), "several")


@pytest.mark.parametrize(
    ("module", "form"), [(gzip, "member"), (gzip, "tail"), (gzip, "zipped"), (lzma, "member"), (bz2, "tail")]
)
def test_a_bomb_is_refused(tmp_path, module, form, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", MIB, raising=False)
    header, tar = tarfile.TarInfo("model.elf"), packed(tmp_path / "net", "").read_bytes()
    header.size, zeros = 20 * MIB, module.compress(bytes(MIB)) * 20
    data = module.compress(header.tobuf()) + zeros + module.compress(tar)
    (path := tmp_path / "net").write_bytes(module.compress(tar) + zeros if form == "tail" else data)
    if form == "zipped":
        zipped(path, {"net_mpk.tar.gz": data})
    refused(path, "unpacks to more than 1 MiB plus 32 times its own size")
    noise = random.Random(0).randbytes(2 * MIB)
    assert archive.manifest_text(packed(path, "gz", MEMBERS | {"model.elf": noise})) == TEXT.decode()


def test_the_headers_of_a_tar_are_limited_together(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TAR_HEADERS_BYTES", MIB, raising=False)
    names = {f"{number}{'a' * 12_000}": b"" for number in range(100)}
    refused(packed(tmp_path / "net", "gz", MEMBERS | names), "headers of its files are larger than 1 MiB")


def test_padding_is_limited(tmp_path):
    path = packed(tmp_path / "net", "xz")
    path.write_bytes(path.read_bytes() + bytes(8 * MIB))
    refused(path, "its padding is larger than 3 MiB")
