// From NV12 frames to boxes on a board, with the MLA run by the vendor's runtime, Neat.
// This has not run on a board. docs/deploying.md says how to build it.

#include <cstdio>
#include <fstream>
#include <stdexcept>
#include <vector>

#include <neat.h>

#include "detector.h"

namespace neat = simaai::neat;

static void check(int status)
{
    if (status)
        throw std::runtime_error(detector_status_text(status));
}

class Detector {
public:
    explicit Detector(const char *pack) : model(pack)
    {
        tiles = neat::Tensor::from_vector(std::vector<int8_t>(BYTES), {BYTES}, neat::TensorMemory::EV74);
        tiles.layout = neat::TensorLayout::Unknown;
        tiles.semantic.byte_stream = neat::ByteStreamSpec{};

        neat::InputOptions input;
        input.payload_type = neat::PayloadType::Tensor;
        input.format = neat::FormatTag::ByteStream;
        input.width = input.max_width = BYTES;
        input.height = input.max_height = input.depth = input.max_depth = 1;
        input.buffer_name = DETECTOR_MLA_INPUT_0_NAME;
        graph.add(neat::nodes::Input(input));
        graph.add(neat::nodes::groups::MLA(model));
        graph.add(neat::nodes::Output());
        runner = graph.build(neat::TensorList{tiles});
    }

    // After an exception from Neat, make a new Detector: a late answer would pass for the next frame's.
    std::vector<tessgen_detection> operator()(const neat::Tensor &picture)
    {
        const auto nv12 = picture.map_nv12_read();
        if (!nv12)
            throw std::runtime_error("the frame is not NV12");
        const neat::Nv12View &view = nv12->view;
        const size_t height = view.height, width = view.width, y_pitch = view.y_stride, uv_pitch = view.uv_stride;
        const tessgen_frame frame = {{{view.y, (height - 1) * y_pitch + width, y_pitch},
                                      {view.uv, (height / 2 - 1) * uv_pitch + width, uv_pitch}, {}}, height, width, 0};
        {
            const neat::Mapping written = tiles.map_write(); // Neat flushes it at the end of this block
            check(detector_pre_frame(&frame, room.data(), room.size(), written.data, BYTES));
        }

        const neat::TensorList heads = runner.run(neat::TensorList{tiles}, TIMEOUT_MS); // on loan until we return
        std::vector<neat::Mapping> mappings;
        std::vector<detector_source> sources;
        for (const neat::Tensor &head : heads) {
            if (!head.is_contiguous())
                throw std::runtime_error("Neat did not give the MLA's own bytes");
            mappings.push_back(head.map_read());
            sources.push_back({mappings.back().data, head.dense_bytes_tight()}); // the mapping may be larger
        }

        std::vector<tessgen_detection> found(DETECTOR_RECIPE_LIMIT);
        size_t count;
        check(detector_answer(&frame, sources.data(), sources.size(), room.data(), room.size(),
                              found.data(), nullptr, found.size(), &count));
        found.resize(count);
        return found;
    }

private:
    static constexpr int BYTES = DETECTOR_MLA_INPUT_0_BYTES, TIMEOUT_MS = 30000;

    neat::Model model; // the runner needs the model and the graph, so they come first and go last
    neat::Graph graph;
    neat::Tensor tiles;
    neat::Run runner;
    std::vector<char> room = std::vector<char>(DETECTOR_RECIPE_WORKSPACE_BYTES);
};

constexpr int64_t HEIGHT = 1080, WIDTH = 1920;

// In place of Neat's decoder, whose tensors have this form.
static neat::Tensor as_decoded(const std::vector<uint8_t> &bytes)
{
    neat::Tensor picture = neat::Tensor::from_vector(bytes, {HEIGHT * 3 / 2, WIDTH}, neat::TensorMemory::CPU);
    picture.shape = {HEIGHT, WIDTH};
    picture.semantic.image = neat::ImageSpec{neat::ImageSpec::PixelFormat::NV12, ""};
    picture.planes = {{neat::PlaneRole::Y, {HEIGHT, WIDTH}, {WIDTH, 1}, 0},
                      {neat::PlaneRole::UV, {HEIGHT / 2, WIDTH}, {WIDTH, 1}, HEIGHT * WIDTH}};
    return picture;
}

int main(int argc, char **argv)
try {
    std::ifstream file(argc == 3 ? argv[2] : "", std::ios::binary);
    if (!file)
        throw std::runtime_error("usage: board PACK FRAMES, where FRAMES is a file of 1920x1080 NV12 frames");
    Detector detect(argv[1]);
    std::vector<uint8_t> bytes(HEIGHT * WIDTH * 3 / 2);
    while (file.read(reinterpret_cast<char *>(bytes.data()), bytes.size()))
        for (const tessgen_detection &each : detect(as_decoded(bytes)))
            std::printf("class %d at (%.0f, %.0f, %.0f, %.0f): %.2f\n", each.class_id,
                        each.left, each.top, each.right, each.bottom, each.score);
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
