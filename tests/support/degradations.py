"""Simulated camera faults, for BGR photos whose face is central and about 125 pixels high, as in LFW."""

import cv2
import numpy as np

_FACE_HEIGHT_PX = 125


def _to_pixels(values):
    return np.clip(values, 0, 255).astype(np.uint8)


def _add_noise(values, sigma):
    rng = np.random.default_rng(int(values.sum()))
    return _to_pixels(values + rng.normal(0, sigma, values.shape[:2])[..., np.newaxis])


def _resize_face(pixels, face_height_px):
    scale = face_height_px / _FACE_HEIGHT_PX
    return cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def compress_jpeg(pixels, jpeg_quality):
    return cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality])[1], cv2.IMREAD_COLOR)


def apply_blur(pixels, sigma_px):
    return cv2.GaussianBlur(pixels, (0, 0), sigma_px)


def apply_motion_blur(pixels, length_px):
    return cv2.blur(pixels, (length_px, 1))


def simulate_video(pixels, face_height_px):
    return compress_jpeg(_add_noise(apply_blur(_resize_face(pixels, face_height_px), 0.7), 2), 60)


def simulate_night(pixels, gain, noise_sigma):
    grey = pixels.mean(axis=2, keepdims=True).repeat(3, axis=2)
    return compress_jpeg(apply_blur(_add_noise(_resize_face(grey, 90) * gain + 20, noise_sigma), 0.8), 40)


def draw_mask(pixels):
    outline_xy = np.array([(-45, 3), (0, 0), (45, 3), (40, 40), (15, 65), (-15, 65), (-40, 40)]) + len(pixels) // 2
    return cv2.fillPoly(pixels.copy(), [outline_xy], (230, 200, 160))


def simulate_camera(pixels, seed):
    """One camera for each seed: a side light, a tone curve, a colour cast and a view from above."""
    rng, size = np.random.default_rng(seed), len(pixels)
    rows, columns = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    angle = rng.uniform(0, 2 * np.pi)
    light = np.clip(1 + 1.3 * (columns * np.cos(angle) + rows * np.sin(angle)), 0.25, 1.7)[..., np.newaxis]
    pixels = _to_pixels(255 * (pixels / 255) ** rng.uniform(0.7, 1.5) * light * rng.uniform(0.7, 1.1, 3))
    keystone = rng.uniform(0.1, 0.22)
    source = [(0, 0), (1, 0), (1, 1), (0, 1)]
    target = [(-keystone, 0.04), (1 + keystone, 0.04), (1 - keystone / 2, 0.91), (keystone / 2, 0.91)]
    matrix = cv2.getPerspectiveTransform(np.float32(source) * size, np.float32(target) * size)
    warped = cv2.warpPerspective(pixels, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)
    return simulate_video(warped, rng.uniform(70, 100))
