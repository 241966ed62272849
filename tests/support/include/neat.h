// A strict mock of the part of Neat, the vendor's runtime, that docs/examples/board.cpp uses.
//
// Its "pack" is a line with the name of the MLA's input; a line with the input's size, the number of outputs and their
// sizes; the one input that it accepts; and the outputs.
#pragma once

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace simaai::neat {

inline void require(bool holds, const char *rule)
{
    if (!holds)
        throw std::runtime_error(rule);
}

enum class TensorMemory { EV74, CPU };
enum class TensorLayout { Unknown, HW };
enum class PayloadType { Auto, Tensor };
enum class FormatTag { Auto, ByteStream };
enum class PlaneRole { Unknown, Y, UV };

struct ByteStreamSpec {};
struct ImageSpec {
    enum class PixelFormat { UNKNOWN, NV12 } format;
    std::string color_space;
};
struct Plane {
    PlaneRole role;
    std::vector<int64_t> shape, strides_bytes;
    int64_t byte_offset;
};

// The CPU sees `cached`, and the MLA `device`. Both are longer than their tensor.
struct Memory {
    std::vector<uint8_t> cached, device;
    TensorMemory where;
    bool is_written = false;
};

struct Mapping {
    void *data = nullptr;
    std::size_t size_bytes = 0;
    std::shared_ptr<void> unmap;

    Mapping() = default;
    Mapping(Mapping &&) = default;
};

struct Nv12View {
    int width, height;
    const uint8_t *y;
    int64_t y_stride;
    const uint8_t *uv;
    int64_t uv_stride;
};
struct Nv12Mapped {
    Mapping mapping;
    Nv12View view;
};

struct Tensor {
    TensorLayout layout = TensorLayout::HW;
    std::vector<int64_t> shape;
    struct {
        std::optional<ByteStreamSpec> byte_stream;
        std::optional<ImageSpec> image;
    } semantic;
    std::vector<Plane> planes;
    std::shared_ptr<Memory> memory;
    std::shared_ptr<int> loan;

    template <typename Byte>
    static Tensor from_vector(const std::vector<Byte> &data, std::vector<int64_t> shape, TensorMemory where)
    {
        Tensor tensor;
        std::vector<uint8_t> bytes(data.begin(), data.end());
        bytes.resize(bytes.size() + 64);
        tensor.shape = shape, tensor.memory = std::make_shared<Memory>(Memory{bytes, bytes, where});
        require(sizeof(Byte) == 1 && tensor.dense_bytes_tight() == data.size(), "the shape must cover the data");
        return tensor;
    }

    bool is_contiguous() const { return true; }

    std::size_t dense_bytes_tight() const
    {
        std::size_t bytes = planes.empty();
        for (int64_t extent : shape)
            bytes *= std::size_t(extent);
        return bytes;
    }

    // What was mapped is spoiled when its mapping ends.
    Mapping map_read() const
    {
        memory->cached = memory->device;
        return mapped([](Memory &own) { std::fill(own.cached.begin(), own.cached.end(), 0x7f); });
    }

    Mapping map_write() const
    {
        memory->is_written = true;
        return mapped([](Memory &own) { own.device = own.cached, own.is_written = false; });
    }

    std::optional<Nv12Mapped> map_nv12_read() const
    {
        if (!semantic.image || semantic.image->format != ImageSpec::PixelFormat::NV12)
            return std::nullopt;
        require(planes.size() == 2 && planes[0].role == PlaneRole::Y && planes[1].role == PlaneRole::UV, "NV12 has Y and UV");
        const Plane &y = planes[0], &uv = planes[1];
        require(y.shape == shape && uv.shape == std::vector<int64_t>{shape[0] / 2, shape[1]}, "a plane has another shape");
        Mapping mapping = map_read();
        const auto *start = static_cast<const uint8_t *>(mapping.data);
        return Nv12Mapped{std::move(mapping), {int(shape[1]), int(shape[0]), start + y.byte_offset, y.strides_bytes[0],
                                               start + uv.byte_offset, uv.strides_bytes[0]}};
    }

private:
    Mapping mapped(void (*at_end)(Memory &)) const
    {
        Mapping mapping;
        mapping.data = memory->cached.data(), mapping.size_bytes = memory->cached.size();
        mapping.unmap = std::shared_ptr<void>(nullptr, [own = memory, held = loan, at_end](void *) { at_end(*own); });
        return mapping;
    }
};
using TensorList = std::vector<Tensor>;

struct InputOptions {
    PayloadType payload_type = PayloadType::Auto;
    FormatTag format = FormatTag::Auto;
    int width = -1, height = -1, depth = -1, max_width = -1, max_height = -1, max_depth = -1;
    std::string buffer_name;

    bool operator==(const InputOptions &) const = default;
};

struct Pack {
    std::string name;
    std::vector<std::vector<uint8_t>> buffers; // the input, and then the outputs
};

struct Model {
    std::shared_ptr<Pack> pack = std::make_shared<Pack>();

    explicit Model(const std::string &path)
    {
        std::ifstream file(path, std::ios::binary);
        std::size_t size = 0, count = 0;
        std::getline(file, pack->name) >> size >> count;
        for (pack->buffers.emplace_back(size); count-- && file >> size;)
            pack->buffers.emplace_back(size);
        file.ignore();
        for (auto &buffer : pack->buffers)
            file.read(reinterpret_cast<char *>(buffer.data()), std::streamsize(buffer.size()));
        require(bool(file), "the pack cannot be read");
    }
};

struct Part {
    char kind;
    InputOptions options;
    std::weak_ptr<Pack> pack;
};

namespace nodes {
inline Part Input(InputOptions options) { return {'i', options, {}}; }
inline Part Output() { return {'o', {}, {}}; }
namespace groups {
inline Part MLA(const Model &model) { return {'m', {}, model.pack}; }
}
}

class Run {
public:
    TensorList run(const TensorList &inputs, int timeout_ms)
    {
        const auto pack = checked(inputs);
        require(timeout_ms > 0, "this could wait for ever");
        require(std::equal(pack->buffers[0].begin(), pack->buffers[0].end(), inputs[0].memory->device.begin()), "the MLA got other bytes");
        require(std::size_t(pool.use_count()) <= 3 * (pack->buffers.size() - 1), "every buffer of the pool is on loan");
        TensorList outputs;
        for (auto each = pack->buffers.begin() + 1; each < pack->buffers.end(); ++each) {
            outputs.push_back(Tensor::from_vector(*each, {1, int64_t(each->size())}, TensorMemory::EV74));
            outputs.back().loan = pool;
        }
        return outputs;
    }

private:
    friend class Graph;
    std::weak_ptr<std::vector<Part>> graph;
    std::shared_ptr<int> pool = std::make_shared<int>();

    std::shared_ptr<Pack> checked(const TensorList &inputs) const
    {
        const auto parts = graph.lock();
        require(parts && parts->size() == 3, "the graph is not built, or is gone");
        require((*parts)[0].kind == 'i' && (*parts)[1].kind == 'm' && (*parts)[2].kind == 'o', "the graph has other parts");
        const auto pack = (*parts)[1].pack.lock();
        require(bool(pack), "the model is gone");
        const int size = int(pack->buffers[0].size());
        const InputOptions wanted = {PayloadType::Tensor, FormatTag::ByteStream, size, 1, 1, size, 1, 1, pack->name};
        require((*parts)[0].options == wanted, "the options do not describe the MLA's input");
        require(inputs.size() == 1 && inputs[0].dense_bytes_tight() == std::size_t(size), "the input has another size");
        require(inputs[0].semantic.byte_stream && inputs[0].layout == TensorLayout::Unknown, "the input is no byte stream");
        require(inputs[0].memory->where == TensorMemory::EV74, "the MLA cannot reach the input");
        require(!inputs[0].memory->is_written, "the input is still mapped");
        return pack;
    }
};

class Graph {
public:
    void add(Part part) { parts->push_back(part); }

    Run build(const TensorList &inputs)
    {
        Run run;
        run.graph = parts;
        run.checked(inputs);
        return run;
    }

private:
    std::shared_ptr<std::vector<Part>> parts = std::make_shared<std::vector<Part>>();
};

}
