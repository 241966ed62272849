/* A platform for the real entries on a real OpenCL implementation. It runs in the folder that holds src/. */

#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

#include "driver.h"

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;

static void check(cl_int status, const char *what) { REQUIRE(!status, "%s: OpenCL error %d\n", what, status); }

static void start(void)
{
    cl_platform_id platforms[16];
    cl_uint count;
    check(clGetPlatformIDs(16, platforms, &count), "platforms");
    for (cl_uint i = 0; i < count && !device; ++i) {
        char name[256];
        check(clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, NULL), "platform name");
        if (strstr(name, getenv("PLATFORM")))
            check(clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL), "device");
    }
    REQUIRE(device, "no platform is named %s\n", getenv("PLATFORM"));
    cl_int status;
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "context");
    queue = clCreateCommandQueue(context, device, 0, &status);
    check(status, "queue");
}

/* Cases come worker by worker, so one cached handle is enough. */
static const void *find(void *memory, const char *name)
{
    static char cached[128], text[1 << 16];
    static cl_kernel kernel;
    (void)memory;
    if (!strcmp(name, cached))
        return kernel;

    char path[160];
    snprintf(path, sizeof path, "src/%s.cl", name + strlen("tessgen_"));
    FILE *file = fopen(path, "r");
    if (!file)
        return NULL;
    const size_t length = fread(text, 1, sizeof text, file);
    fclose(file);

    cl_int status;
    const char *source = text;
    cl_program program = clCreateProgramWithSource(context, 1, &source, &length, &status);
    check(status, path);
    if (clBuildProgram(program, 1, &device, "-cl-std=CL1.2", NULL, NULL)) {
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof text, text, NULL);
        REQUIRE(0, "%s: %s\n", path, text);
    }
    kernel = clCreateKernel(program, name, &status);
    check(status, name);
    snprintf(cached, sizeof cached, "%s", name);
    return kernel;
}

static int dispatch(void *memory, const void *handle, const void *control, uint32_t bytes, uint32_t groups)
{
    cl_int status;
    cl_kernel kernel = (cl_kernel)handle;
    cl_mem block = clCreateBuffer(context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, bytes, (void *)control, &status);
    check(status, "control block");
    check(clSetKernelArg(kernel, 0, sizeof block, &block), "first argument");
    check(clSetKernelArg(kernel, 1, sizeof(cl_mem), memory), "second argument");
    const size_t items = groups, one = 1;
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &one, 0, NULL, NULL), "dispatch");
    check(clFinish(queue), "retirement");
    return clReleaseMemObject(block);
}

static void run_case(const test_case *test, uint8_t *image)
{
    if (!device)
        start();
    cl_int status;
    cl_mem memory = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, test->memory_bytes, image, &status);
    check(status, "memory");
    const struct tessgen_ev74_platform platform = {&memory, 4, 0xFFFF, find, dispatch};
    tessgen_ev74_entry *entry = (tessgen_ev74_entry *)dlsym(RTLD_DEFAULT, test->entry);
    REQUIRE(entry, "%s is missing\n", test->entry);
    check(entry(&platform, image + PACKET_AT, test->packet_bytes, PACKET_AT), test->entry);
    check(clEnqueueReadBuffer(queue, memory, CL_TRUE, 0, test->memory_bytes, image, 0, NULL, NULL), "results");
    clReleaseMemObject(memory);
}
