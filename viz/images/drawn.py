"""Style pictures drawn by formula, so that style transfer has something striking without a download."""

import numpy as np
from PIL import Image, ImageColor, ImageDraw

WIDTH, HEIGHT = 1280, 960  # drawn large and then shrunk, for smooth edges
RESULT = (800, 600)


def swirls() -> Image.Image:
    """Thick brush strokes that follow whirlpools: night blues around burning yellows."""
    random = np.random.default_rng(3)
    centres = np.array([230 + 230j, 690 + 330j, 1090 + 170j, 380 + 720j, 1010 + 690j, 720 + 900j])
    spins = np.array([1, -1.6, 0.8, -1, 1.3, -0.6])
    points = random.uniform(-40, WIDTH, 7000) + 1j * random.uniform(-20, HEIGHT + 20, 7000)
    distance = np.abs(points[:, None] - centres) / np.abs(spins) ** 0.5
    glow = np.exp(-((distance[:, [0, 2, 4]].min(1) / 150) ** 2)) + 0.2 * np.sin(distance.min(1) / 22)
    palette = ["#070b2b", "#11246b", "#1c4bb0", "#2f83d0", "#7cc8dc", "#f3ecc2", "#ffd23f", "#f7931e", "#d9411e"]
    colours = _ramp(palette, 0.24 + 0.68 * glow + random.normal(0, 0.1, len(points)))
    path = [points]
    for _ in range(7):
        offsets = path[-1][:, None] - centres
        flow = (1j * spins * offsets / (np.abs(offsets) ** 3 + 1e3)).sum(1) + 4e-6
        path.append(path[-1] + 9 * flow / np.abs(flow))
    picture = Image.new("RGB", (WIDTH, HEIGHT), palette[0])
    draw = ImageDraw.Draw(picture)
    for stroke, colour, width in zip(np.stack(path, 1), colours, random.integers(8, 17, len(points)), strict=True):
        # A shadow below and a ridge above make the paint look thick.
        for shift, shade, part in ((2 + 3j, 0.45, 1), (0, 1, 1), (-1 - 2j, 1.22, 0.3)):
            line = [(p.real, p.imag) for p in (stroke + shift).tolist()]
            draw.line(line, _rgb(colour * shade), round(width * part))
    return _finished(picture)


def stained_glass() -> Image.Image:
    """Voronoi cells of glowing colour between lines of lead."""
    from scipy.spatial import KDTree

    random = np.random.default_rng(5)
    rows, columns = np.mgrid[:HEIGHT:72, :WIDTH:72]
    seeds = np.stack([rows, columns], -1).reshape(-1, 2) + random.uniform(0, 72, (rows.size, 2))
    pixels = (np.mgrid[: RESULT[1], : RESULT[0]] * WIDTH / RESULT[0]).reshape(2, -1).T
    distances, cells = KDTree(seeds).query(pixels, 2)
    gap = np.linalg.norm(seeds[cells[:, 0]] - seeds[cells[:, 1]], axis=1)
    to_edge = (distances[:, 1] ** 2 - distances[:, 0] ** 2) / (2 * gap)
    palette = ["#14248c", "#1273d4", "#19b5b0", "#9ed43c", "#fff1b8", "#ffc21a", "#f46a12", "#d1153a", "#7a1a8c"]
    hue = 0.5 + 0.36 * np.sin(seeds[:, 1] / 230 + 1.6 * np.cos(seeds[:, 0] / 210)) + random.normal(0, 0.13, len(seeds))
    light = (1.22 - distances[:, 0] / 130) * np.clip((to_edge - 3) / 1.8, 0.06, 1)
    glass = _ramp(palette, hue)[cells[:, 0]] * light[:, None]
    return Image.fromarray(glass.clip(0, 255).astype(np.uint8).reshape(*RESULT[::-1], 3))


def woodcut() -> Image.Image:
    """Overlapping waves of ringed indigo on rice paper, with a few in vermilion."""
    random = np.random.default_rng(8)
    paper = "#f4e9d0"
    picture = Image.new("RGB", (WIDTH, HEIGHT), paper)
    draw = ImageDraw.Draw(picture)
    for y in range(-40, HEIGHT + 140, 62):
        for x in random.permutation(np.arange(-100, WIDTH + 100, 170)) + random.uniform(0, 170):
            radius, centre = random.uniform(90, 150), (x, y + random.uniform(-25, 25))
            ink = random.choice(["#10234a", "#1d4e89", "#4f93b5", "#d8452b", paper], p=[0.3, 0.26, 0.14, 0.12, 0.18])
            line = "#1d4e89" if ink == paper else paper
            draw.circle(centre, radius, str(ink), "#0b1530", 7)
            for ring in np.arange(radius - 18, 6, -random.uniform(15, 26)):
                draw.circle(centre, ring, None, line, int(random.integers(3, 8)))
    return _finished(picture)


def autumn_dabs() -> Image.Image:
    """Flat dabs of a palette knife, in drifts of crimson, gold and teal."""
    random = np.random.default_rng(13)
    points = random.uniform(0, WIDTH, 6500) + 1j * random.uniform(0, HEIGHT, 6500)
    drift = np.sin(points.real / 170 + 2 * np.sin(points.imag / 190)) * np.cos(points.imag / 260 - points.real / 500)
    palette = ["#0b1f33", "#0f5c6e", "#39a7a0", "#fbf0cf", "#fcc93b", "#f2811d", "#cf2e2e", "#6b1040", "#21091f"]
    colours = _ramp(palette, 0.52 + 0.4 * drift + random.normal(0, 0.09, len(points)))
    turns = np.exp(1j * (1.1 + 0.7 * drift + random.normal(0, 0.25, len(points))))
    picture = Image.new("RGB", (WIDTH, HEIGHT), palette[-1])
    draw = ImageDraw.Draw(picture)
    for point, colour, turn, size in zip(points, colours, turns, np.linspace(30, 13, len(points)), strict=True):
        corners = np.array([-1.2 - 0.6j, 1.2 - 0.5j, 1 + 0.6j, -1 + 0.5j]) * random.uniform(0.7, 1.2, 4) * size * turn
        for shift, shade in ((3 + 3j, 0.6), (-1 - 1j, 1.25), (1 + 1j, 1)):
            draw.polygon([(p.real, p.imag) for p in (point + corners + shift).tolist()], _rgb(colour * shade))
    return _finished(picture)


def _ramp(palette: list[str], positions: np.ndarray) -> np.ndarray:
    stops = np.array([ImageColor.getrgb(colour) for colour in palette])
    return np.stack([np.interp(positions, np.linspace(0, 1, len(stops)), band) for band in stops.T], 1)


def _rgb(colour: np.ndarray) -> tuple[int, ...]:
    return tuple(min(255, int(value)) for value in colour.tolist())


def _finished(picture: Image.Image) -> Image.Image:
    return picture.resize(RESULT, Image.Resampling.LANCZOS)
