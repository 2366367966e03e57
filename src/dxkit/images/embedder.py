"""From image files to one vector for each case, through the cache."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import msgspec
import numpy as np
from PIL import Image

from dxkit.core.arrays import Array
from dxkit.core.errors import UnreadableImageError
from dxkit.core.machine import Machine
from dxkit.core.progress import track
from dxkit.images.encoders import cache
from dxkit.images.encoding import NO_ENCODER, Encoding
from dxkit.images.preparation.item import Items
from dxkit.images.runtime import open_runtime
from dxkit.io.sources import Source

AGREEMENT = 0.98
TRIAL_IMAGES = 24
THUMBNAIL = 32
CHECKING_BATCH = 16
SCANS_AT_ONCE = 3
"""Each can take most of a gigabyte while it is prepared."""


class ImageMetadata(msgspec.Struct, frozen=True):
    """What the audits and the report need of one source."""

    digest: str
    thumbnail: bytes
    """Greys of 32 x 32 pixels."""
    inside: bytes
    """How much of each of those the mask covers, if there is one."""
    facts: dict[str, float | str]
    flags: list[str]
    measures: list[float]


class _Record(msgspec.Struct):
    metadata: ImageMetadata
    rows: int = 0
    vectors: bytes = b""


@dataclass
class Embedded:
    """What became of each case's images."""

    vectors: Array
    """The mean over a case's items; NaN for a case that has none."""
    image_metadata: list[list[ImageMetadata]]
    items: list[Array]
    """The vectors of each case's items, if they were asked for."""
    faults: list[tuple[int, Source, str]] = field(default_factory=list)
    """The case, the source and what is wrong with it."""


def choose_precision(sources: Sequence[Source], exact: Encoding, machine: Machine) -> Encoding:
    """Take 16-bit arithmetic if the device has it, and it is faithful on these images."""
    fast = open_runtime(exact.encoder, machine.device, machine.jobs).fast_precision
    if fast is None or len(sources) < 4 * TRIAL_IMAGES:
        return exact
    trial = [[source] for source in sources[:: len(sources) // TRIAL_IMAGES][:TRIAL_IMAGES]]
    quick = msgspec.structs.replace(exact, precision=fast)
    truth, rounded = (embed(trial, encoding, machine).vectors for encoding in (exact, quick))
    usable = ~np.isnan(truth).any(axis=1)
    if not truth[usable].size:
        return exact
    agreement = centred_cosine(truth[usable], rounded[usable])
    return msgspec.structs.replace(quick if agreement >= AGREEMENT else exact, agreement=agreement)


def centred_cosine(truth: Array, other: Array) -> float:
    """Mean cosine once the shared mean, which would hide any damage, is taken away."""
    a, b = truth - truth.mean(axis=0), other - truth.mean(axis=0)
    lengths = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    return float(np.nan_to_num(np.mean((a * b).sum(axis=1) / np.maximum(lengths, 1e-12))))


def embed(
    cases: Sequence[Sequence[Source]], encoding: Encoding, machine: Machine, items: bool = False
) -> Embedded:
    """Embed every case or, with `NO_ENCODER`, only decode it.

    Just a few batches of pixels are in memory at any time.
    """
    queue = [(case, source) for case, sources in enumerate(cases) for source in sources]
    volumes, checking = encoding.preparation.volumes, encoding.encoder is NO_ENCODER
    size = 1 if volumes else _batch_size(len(queue), encoding, machine)
    batches = [[source for _, source in queue[n : n + size]] for n in range(0, len(queue), size)]
    # Spare threads decode and write to the cache while the others keep the network busy.
    threads = SCANS_AT_ONCE if volumes else machine.jobs + 2
    parallel_map = machine.thread_map if checking else machine.distributed_map
    done = parallel_map(partial(_encode, encoding, machine), batches, threads)
    records = (record for batch in done for record in batch)

    result = Embedded(np.zeros((len(cases), 0), np.float32), [[] for _ in cases], [])
    counts = np.zeros(len(cases), np.float32)
    kept: list[list[Array]] = [[] for _ in cases]
    progress = track(records, len(queue), "Checking" if checking else "Embedding", "images")
    for (case, source), record in zip(queue, progress, strict=True):
        if isinstance(record, str):
            result.faults.append((case, source, record))
            continue
        result.image_metadata[case].append(record.metadata)
        if record.rows:
            vectors = np.frombuffer(record.vectors, "<f4").reshape(record.rows, -1)
            if not result.vectors.size:
                result.vectors = np.zeros((len(cases), vectors.shape[1]), np.float32)
            result.vectors[case] += vectors.sum(axis=0)
            counts[case] += record.rows
            kept[case] += [vectors] * items
    if not (result.vectors.size or checking):
        result.vectors = np.zeros((len(cases), 1), np.float32)
    result.vectors /= np.where(counts, counts, np.nan)[:, None]
    if items:
        result.items = [np.vstack(own) if own else result.vectors[:0] for own in kept]
    return result


def _batch_size(sources: int, encoding: Encoding, machine: Machine) -> int:
    """As many as the runtime takes at once, but few enough that every core has some to decode."""
    most = CHECKING_BATCH
    if encoding.encoder is not NO_ENCODER:
        most = open_runtime(encoding.encoder, machine.device, machine.jobs).batch
    return min(most, max(1, sources // (2 * machine.jobs)))


def _encode(encoding: Encoding, machine: Machine, sources: list[Source]) -> list[_Record | str]:
    """A record or a fault for each source. On a cluster, this is what a worker runs."""
    checking = encoding.encoder is NO_ENCODER
    precision, runtime = "f32", None
    if not checking:
        runtime = open_runtime(encoding.encoder, machine.device, machine.jobs)
        precision = encoding.precision if encoding.precision == runtime.fast_precision else "f32"
    results: list[_Record | str] = []
    fresh: dict[str, tuple[_Record, list[Array]]] = {}

    def pixels(store: cache.Records | None) -> Iterator[tuple[list[Array], Array]]:
        for source in sources:
            try:
                loaded = source.load()
                key = cache.key(loaded.digest, loaded.mask_digest, encoding.identity, precision)
                if key in fresh:
                    results.append(fresh[key][0])
                elif store is not None and (found := store.get(key)):
                    results.append(msgspec.msgpack.decode(found, type=_Record))
                else:
                    prepared = encoding.prepare(source, loaded, machine)
                    own: list[Array] = []
                    results.append(record := _Record(_metadata(loaded.digest, prepared)))
                    fresh[key] = record, own
                    del loaded
                    yield from ((own, item.pixels) for item in prepared.items if not checking)
            except UnreadableImageError as error:
                results.append(str(error))

    with ExitStack() as stack:
        use_cache = machine.use_cache and not checking
        store = stack.enter_context(closing(cache.Records())) if use_cache else None
        waiting = pixels(store)
        while (batch := list(islice(waiting, runtime.batch if runtime else 1))) and runtime:
            vectors = runtime([one for _, one in batch], precision)
            for (own, _), vector in zip(batch, vectors, strict=True):
                own.append(vector)
        for record, own in fresh.values():
            if own:
                joined = encoding.preparation.join(np.stack(own))
                record.rows, record.vectors = len(joined), joined.astype("<f4").tobytes()
        if store is not None and fresh:
            store.put({key: msgspec.msgpack.encode(record) for key, (record, _) in fresh.items()})
    return results


def _metadata(digest: str, prepared: Items) -> ImageMetadata:
    def small(image: Image.Image) -> bytes:
        return image.resize((THUMBNAIL,) * 2, Image.Resampling.BOX).convert("L").tobytes()

    mask = prepared.mask
    inside = b"" if mask is None else small(Image.fromarray((mask > 0) * np.uint8(255)))
    thumbnail = small(prepared.overview)
    return ImageMetadata(
        digest, thumbnail, inside, prepared.facts, prepared.flags, prepared.measures
    )
