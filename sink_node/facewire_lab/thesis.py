"""The figures published in Luca Bondi's thesis (Politecnico di Milano, 2014), on the aligned PubFig83 photos."""

OPTIMAL, FIRST, THREE_LAYERS = "fg11-ht-l2-opt", "fg11-ht-l2-s1", "fg11-ht-l3-1"

# That of the three layers is not printed; section 2.3 puts it 0.4 points above the optimal network's.
ACCURACY = {THREE_LAYERS: 0.8713, FIRST: 0.8064, OPTIMAL: 0.8673}

PROFILE_TABLES = {THREE_LAYERS: "2.2", FIRST: "2.3", OPTIMAL: "2.12"}
# Seconds on a 700 MHz Raspberry Pi: in all, then for each layer's filters, pooling and normalisation.
SECONDS = {THREE_LAYERS: 17.88, FIRST: 3.47, OPTIMAL: 1.06}
PROFILE_SECONDS = {
    THREE_LAYERS: ((None, None, 0.06), (0.69, 2.90, 0.16), (8.44, 0.93, 0.04), (4.20, 0.42, 0.01)),
    FIRST: ((None, None, 0.02), (0.16, 0.63, 0.04), (2.46, 0.15, 0.01)),
    OPTIMAL: ((None, None, 0.02), (0.05, 0.13, 0.02), (0.56, 0.27, 0.01)),
}
OPERATIONS = ("filter", "pool", "norm")

# Table 3.1: accuracy by the number of principal components, each sent as 32 bits.
PCA_ACCURACY = {200: 0.7004, 400: 0.7687, 800: 0.8117, 1600: 0.8400, 3200: 0.8558, 6400: 0.8610}

# Figure 3.2 plots every pair of these. Table 3.2 gives (bits, accuracy) for five.
CODED_COMPONENTS = (800, 1600, 3200, 6400)
CODED_STEPS = (0.05, 0.03, 0.01, 0.005)
CODED = {
    (6400, 0.005): (18963, 0.8600),
    (6400, 0.01): (12818, 0.8586),
    (3200, 0.01): (7939, 0.8541),
    (3200, 0.03): (3253, 0.8335),
    (1600, 0.03): (2410, 0.8218),
}

# Table 4.1: bits by JPEG quality. Section 4.2 gives the one accuracy, for the optimal network.
JPEG_BITS = {10: 6900, 30: 11030, 50: 13940, 70: 17640, 90: 28830, 100: 62090}
JPEG_ACCURACY = {30: 0.8396}
FIGURE_QUALITIES = (10, 30, 50, 70, 90)
