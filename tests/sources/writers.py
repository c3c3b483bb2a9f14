"""Writes small PDF, DNG and HEIC files."""

import io
import zlib

import numpy as np
import pillow_heif
import tifffile
from PIL import Image

XYZ_TO_SRGB = (3.2406, -1.5372, -0.4986, -0.9689, 1.8758, 0.0415, 0.0557, -0.2040, 1.0570)


def decode_srgb(pixels):
    """Return 8-bit sRGB `pixels` as 16-bit linear light."""
    values = pixels / 255
    linear = np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    return np.rint(linear * 65535).astype(np.uint16)


def build_pdf_image(pixels, codec="FlateDecode", entries="", edit_stream=lambda data: data):
    """Return an image XObject for `pixels`. `edit_stream` is applied to the encoded stream."""
    if codec == "FlateDecode":
        data = zlib.compress(np.packbits(pixels, 1) if pixels.dtype == bool else pixels.tobytes())
    else:
        options = {"quality": 98} if codec == "DCTDecode" else {}
        image_format = "JPEG" if codec == "DCTDecode" else "JPEG2000"
        Image.fromarray(pixels).save(buffer := io.BytesIO(), image_format, **options)
        data = buffer.getvalue()
    if "/ImageMask" not in entries:
        entries += " /ColorSpace /Device" + ("RGB" if pixels.ndim == 3 else "Gray")
    height, width = pixels.shape[:2]
    return build_pdf_stream(
        f"/Type /XObject /Subtype /Image /Width {width} /Height {height} /Filter /{codec} "
        f"/BitsPerComponent {1 if pixels.dtype == bool else 8} {entries}",
        edit_stream(data),
    )


def build_pdf_stream(entries, data):
    return f"<< {entries} /Length {len(data)} >>\nstream\n".encode() + data + b"\nendstream"


def write_pdf(path, pages, trailer=""):
    """Write `pages`: tuples of the size in points, the operators, XObjects /I0.., and entries."""
    objects, page_numbers = [b"<< /Type /Catalog /Pages 2 0 R >>", b""], []
    for (width, height), operators, xobjects, entries in pages:
        names = " ".join(f"/I{i} {len(objects) + i + 1} 0 R" for i in range(len(xobjects)))
        objects += [*xobjects, build_pdf_stream("", operators.encode())]
        objects.append(
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 {width} {height}] {entries} "
            f"/Contents {len(objects)} 0 R /Resources << /XObject << {names} >> /Font << /F "
            "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >> >>".encode()
        )
        page_numbers.append(len(objects))
    kids = " ".join(f"{number} 0 R" for number in page_numbers)
    objects[1] = f"<< /Type /Pages /Count {len(page_numbers)} /Kids [{kids}] >>".encode()
    with path.open("wb") as file:
        file.write(b"%PDF-1.7\n")
        table = f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
        for number, content in enumerate(objects, 1):
            table += f"{file.tell():010} 00000 n \n"
            file.write(f"{number} 0 obj\n".encode() + content + b"\nendobj\n")
        table += f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R {trailer} >>\n"
        file.write(f"{table}startxref\n{file.tell()}\n%%EOF\n".encode())
    return path


def build_scan_page(pixels, dpi, operators="", **image_options):
    """Return a page that `pixels` fills at `dpi`, with `operators` drawn over it."""
    width, height = (side * 72 / dpi for side in pixels.shape[1::-1])
    operators = f"q {width} 0 0 {height} 0 0 cm /I0 Do Q {operators}"
    return (width, height), operators, [build_pdf_image(pixels, **image_options)], ""


def write_dng(path, pixels, *, is_mosaic=True, orientation=1):
    """Write sRGB `pixels` as linear sensor data, behind a black thumbnail."""
    samples = decode_srgb(pixels)
    matrix = [part for value in XYZ_TO_SRGB for part in (round(value * 10000), 10000)]
    camera_tags = [
        (271, "s", 0, "Test"),
        (272, "s", 0, "Camera"),
        (274, "H", 1, orientation),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50708, "s", 0, "Test Camera"),
        (50721, "2i", 9, matrix),
        (50728, "2I", 3, (1, 1) * 3),
        (50778, "H", 1, 21),
    ]
    sensor_tags, photometric = [], "linear_raw"
    if is_mosaic:
        rows, columns = np.indices(samples.shape[:2])
        samples, photometric = samples[rows, columns, rows % 2 + columns % 2], "cfa"
        sensor_tags = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    with tifffile.TiffWriter(path) as file:
        thumbnail = np.zeros((16, 16, 3), np.uint8)
        file.write(thumbnail, subfiletype=1, subifds=1, extratags=camera_tags, metadata=None)
        layout = {"photometric": photometric, "planarconfig": None if is_mosaic else "contig"}
        file.write(samples, **layout, extratags=sensor_tags, metadata=None)
    return path


def write_heic(path, pixels, dpi=None, orientation=1, **options):
    exif = Image.Exif()
    exif.update({274: orientation} | ({282: dpi, 283: dpi, 296: 2} if dpi else {}))
    file = pillow_heif.from_pillow(Image.fromarray(pixels))
    parameters = {"preset": "ultrafast"}
    file.save(path, exif=exif.tobytes(), enc_params=parameters, **({"quality": 90} | options))
    return path
